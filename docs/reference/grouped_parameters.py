"""Shows parameters that a docstring explains together, such as `start, count`, as one entry.

Griffe repeats the text for each, and gives them all the type and default of the first. The
signature above the list has both, so the list leaves them out.
"""

import itertools

import griffe


class GroupedParameters(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        _regroup(func.docstring)

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        _regroup(cls.docstring)


def _regroup(docstring: griffe.Docstring | None) -> None:
    for section in docstring.parsed if docstring else ():
        if isinstance(section, griffe.DocstringSectionParameters):
            groups = itertools.groupby(section.value, lambda parameter: parameter.description)
            section.value = [
                griffe.DocstringParameter(", ".join(p.name for p in group), description=text)
                for text, group in groups
            ]
