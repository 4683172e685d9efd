site_name: lpcore
site_description: Makes trained neural networks faster and smaller, within an accuracy loss that it measures.
strict: true
hooks: [scripts/site_hooks.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, lpcore]
extra_css: [site.css]
extra:
  generator: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site fetches nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to the dark scheme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to the light scheme}

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
            filters: ["!^_"]

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - glossary.md
  - Guides:
      - Images: images.md
      - Text and embeddings: text.md
      - Language and speech: generation.md
      - A device: devices.md
      - Pruning: pruning.md
      - runtime.md
      - The web application: server.md
      - A plugin: plugins.md
      - From iLiT or OLive: migration.md
  - Results:
      - report.md
      - What "met" promises: verdict.md
      - It said "no_gain": no-gain.md
      - output.md
  - Reference:
      - reference.md
      - api.md
      - quantization.md
      - data.md
      - metrics.md
      - huggingface.md
      - strategies.md
      - resources.md
      - workers.md
  - Backends:
      - backends.md
      - onnx.md
      - openvino.md
      - pytorch.md
      - tensorflow.md
      - mxnet.md
      - gpus.md
      - rounding.md
  - Project:
      - benchmarks.md
      - zoo.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
