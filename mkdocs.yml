site_name: funcgrad
site_description: Composable grad, jacobian, vmap and jit for NumPy code
use_directory_urls: false
extra_css: [docs/site.css]
hooks: [docs/hooks.py]
watch: [README.md, CONTRIBUTING.md, funcgrad]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, search.highlight]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - offline
  - mkdocs-jupyter:
      include: ["*.ipynb"]
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: [__call__, init, step]
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

not_in_nav: |
  /examples/*.py
  /benchmarks/*.py

nav:
  - Home: README.md
  - Getting started:
      - docs/tour.md
      - docs/bringing-numpy-code.md
      - docs/coming-from.md
  - Guide:
      - docs/transforms.md
      - docs/control-flow.md
      - docs/custom-derivatives.md
      - docs/sparse.md
      - docs/sparse-matrices.md
      - docs/parallel.md
      - docs/devices.md
      - docs/linear-algebra.md
      - docs/scipy.md
      - docs/solvers.md
      - docs/nn.md
      - docs/random.md
      - docs/inspection.md
      - docs/sharp-edges.md
      - docs/performance.md
  - Notebooks:
      - notebooks/index.md
      - notebooks/1-tour.ipynb
      - notebooks/2-how-autodiff-works.ipynb
      - notebooks/3-fit-with-error-bars.ipynb
      - notebooks/4-hunting-faults.ipynb
      - notebooks/5-fit-a-package.ipynb
  - Examples: examples/index.md
  - Reference:
      - docs/reference/index.md
      - docs/reference/transforms.md
      - docs/reference/tree.md
      - docs/reference/random.md
      - docs/reference/nn.md
      - docs/reference/interop.md
      - docs/reference/errors.md
      - docs/reference/objects.md
      - docs/functions.md
  - Contributing:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/adding-an-operation.md
