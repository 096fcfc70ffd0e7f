# nbdev writes nbdev.yml and needs it to exist. It is not included here, because it holds the
# addresses of a public site and repository, and the project has neither.
project:
  type: website
  output-dir: _docs
  resources: ["katex/**"]

format:
  html:
    theme: [cosmo, styles.scss]
    toc: true
    code-copy: hover
    lightbox: true
    highlight-style: github
    html-math-method: {method: katex, url: /katex/}
    grid: {sidebar-width: 270px, body-width: 900px, margin-width: 220px}

website:
  title: bayescl
  page-navigation: true
  navbar:
    search: true
  sidebar:
    style: floating
    collapse-level: 2
    contents:
      - text: Overview
        href: index.ipynb
      - section: Tutorials
        contents:
          - auto: "/[0-9]*.ipynb"
      - section: Guides
        contents:
          - guides/choosing_a_method.ipynb
          - guides/own_data.ipynb
          - guides/pretrained.ipynb
          - guides/adding_a_method.ipynb
          - guides/sharp_bits.ipynb
          - guides/contributing.ipynb
      - section: Results
        contents:
          - results/index.ipynb
          - results/hmc.ipynb
          - results/variational.ipynb
          - results/curvature.ipynb
          - results/vargp.ipynb
          - results/protocl.ipynb
          - results/conjugate.ipynb
          - results/embeddings.ipynb
          - results/tables.ipynb
          - results/streams.ipynb
      - benchmarks.ipynb
      - text: API
        href: api.ipynb
      - section: Internals
        contents:
          - section: Core
            contents:
              - auto: "core/*.ipynb"
          - section: Inference
            contents:
              - auto: "inference/*.ipynb"
          - section: Methods
            contents:
              - auto: "methods/*.ipynb"
          - section: Data
            contents:
              - auto: "data/*.ipynb"
          - section: Experiments
            contents:
              - auto: "experiments/*.ipynb"
          - section: Declared experiments
            contents:
              - auto: "experiments/studies/*.ipynb"
          - section: Command line
            contents:
              - auto: "cli/*.ipynb"
          - section: The contract
            contents:
              - auto: "testing/*.ipynb"
