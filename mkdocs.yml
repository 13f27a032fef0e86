# `make docs` builds this. scripts/manual/ adds the pages under reference/ and repository/.
site_name: mcm
site_dir: build/site
use_directory_urls: false # so that it opens from a folder. Only its search needs `mkdocs serve`.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: repository/

theme:
  name: readthedocs
  highlightjs: false # which it would fetch from another site
extra_css: [style.css]
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [scripts/manual/hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warnings: false } # An entry may name several arguments.
            docstring_section_style: list
            extensions: [scripts/manual/docstrings.py]
            filters: ["!^_", "^__call__$"]
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Overview: repository/README.md
  - Tutorials:
      - For images: tutorial-images.md
      - For tables: tutorial-tables.md
      - For research: tutorial-research.md
  - Manual:
      - method.md
      - images.md
      - tables.md
      - sets.md
      - runs.md
      - Your own parts: own_parts.md
  - Evidence:
      - results.md
      - papers.md
  - Reference:
      - reference/commands.md
      - reference/keys.md
      - reference/tasks.md
  - API:
      - reference/mcm.md
      - reference/mcm.align.md
      - reference/mcm.config.md
      - reference/mcm.losses.md
      - reference/mcm.networks.md
      - reference/mcm.networks.sets.md
      - reference/mcm.networks.sorting.md
      - reference/mcm.recipes.md
      - reference/mcm.search.md
      - reference/mcm.theory.md
      - reference/mcm.theory.bounds.md
      - reference/mcm.training.md
  - Project:
      - repository/CHANGELOG.md
      - repository/CONTRIBUTING.md
