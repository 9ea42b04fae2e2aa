site_name: cffi_cl
site_description: OpenCL from pure Python
theme:
  name: readthedocs
hooks: [docs/reference/hooks.py]
exclude_docs: |
  *.py
  __pycache__
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true }
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false } # Types are in the signatures.
            docstring_section_style: list
            extensions: [docs/reference/grouped_parameters.py]
            show_labels: false
            filters: ["!^_", "!^cl[A-Z]"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            heading_level: 2
            show_attribute_values: false
nav:
  - First kernel: index.md
  - Your own kernels:
      - runtime.md
      - memory.md
      - kernels.md
      - errors.md
      - debugging.md
      - porting.md
  - NumPy on the device:
      - arrays.md
      - fusing.md
      - linalg-fft.md
  - Tools and other libraries:
      - commands.md
      - ecosystem.md
      - spirv.md
      - proxies.md
  - Running it:
      - drivers.md
      - process.md
      - performance.md
  - Reference:
      - reference/core.md
      - reference/arrays.md
      - reference/tools.md
  - Working on it:
      - architecture.md
      - regenerating.md
      - contributing.md
