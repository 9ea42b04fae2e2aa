"""Says what a regeneration changed, by comparing inventories of the old and new output."""

import json

from codegen.grammar import Grammar
from codegen.model import Model

INVENTORY = "inventory.json"
Inventory = dict[str, str]


def inventory(model: Model, grammar: Grammar | None) -> Inventory:
    """One line for each thing that users can name."""
    declarations = model.declarations
    items = {f"function {f.name}": f.prototype for f in declarations.functions}
    items |= {f"type {name}": ctype for name, ctype in declarations.typedefs.items()}
    for name, fields in declarations.structs.items():
        items[f"struct {name}"] = "; ".join(f"{field.ctype} {field.name}" for field in fields)
    for constant in model.constants:
        items[f"constant {constant.name}"] = " in ".join([repr(constant.value), *constant.groups])
    for kind, table in {"Op": grammar.instructions, **grammar.enums}.items() if grammar else ():
        items |= {f"spirv {kind}.{name}": str(n) for n, e in table.items() for name in e.names}
    return items


def dump(items: Inventory) -> str:
    return json.dumps(items, indent=0, sort_keys=True) + "\n"


def changes(old: Inventory, new: Inventory) -> list[str]:
    added = [f"added {key}" for key in new if key not in old]
    removed = [f"removed {key}" for key in old if key not in new]
    changed = [
        f"changed {key}: {old[key]} -> {new[key]}"
        for key in new
        if key in old and old[key] != new[key]
    ]
    summary = f"{len(added)} added, {len(removed)} removed, {len(changed)} changed"
    return [*added, *removed, *changed, summary]


def untyped_queries(model: Model) -> list[str]:
    return [
        f"untyped query {query.constant.name} gives bytes; add it to codegen/queries.toml"
        for query_set in model.query_sets
        for query in query_set.queries
        if not query.is_typed
    ]
