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
    code-overflow: wrap
    code-summary: Code
    lightbox: true
    highlight-style: github
    html-math-method: {method: katex, url: /katex/}
    grid: {sidebar-width: 230px, body-width: 900px, margin-width: 190px, gutter-width: 1rem}

website:
  title: bayescl
  page-navigation: true
  navbar:
    search: true
  sidebar:
    style: floating
    collapse-level: 2
    contents:
      - index.ipynb
      - section: Tutorials
        href: course.ipynb
        contents:
          - auto: "/[0-9]*.ipynb"
      - section: Guides
        contents:
          - guides/choosing_a_method.ipynb
          - guides/own_data.ipynb
          - guides/own_network.ipynb
          - guides/amounts_and_tags.ipynb
          - guides/pretrained.ipynb
          - guides/a_year_in_service.ipynb
          - guides/serving.ipynb
          - guides/many_machines.ipynb
          - guides/adding_a_method.ipynb
          - guides/sharp_bits.ipynb
          - guides/contributing.ipynb
      - section: Reference
        href: api.ipynb
        contents:
          - reference/commands.ipynb
          - reference/conjugate.ipynb
          - reference/conjugate_regressor.ipynb
          - reference/conjugate_tagger.ipynb
          - reference/online_laplace.ipynb
          - reference/ivon.ipynb
          - reference/protocl.ipynb
          - reference/vargp.ipynb
          - reference/vcl.ipynb
          - reference/hibnn.ipynb
          - reference/ewc.ipynb
          - reference/fromp.ipynb
          - reference/sequential_hmc.ipynb
          - reference/kalman.ipynb
          - reference/baselines.ipynb
          - reference/decisions.ipynb
          - reference/saving.ipynb
          - reference/data.ipynb
          - reference/evaluating.ipynb
          - reference/sweeps.ipynb
          - reference/extending.ipynb
      - section: Results
        contents:
          - results/index.ipynb
          - results/hmc.ipynb
          - results/networks.ipynb
          - results/laplace.ipynb
          - results/vargp.ipynb
          - results/protocl.ipynb
          - results/photographs.ipynb
          - results/suite.ipynb
          - results/embeddings.ipynb
          - results/upkeep.ipynb
          - results/streams.ipynb
          - results/tuning.ipynb
      - benchmarks.ipynb
      - section: Internals
        contents:
          - section: Inputs
            contents:
              - auto: "inputs/*.ipynb"
          - section: Encoders
            contents:
              - auto: "encoders/*.ipynb"
          - section: Core
            contents:
              - auto: "core/*.ipynb"
          - section: Inference
            contents:
              - auto: "inference/*.ipynb"
          - section: Methods
            contents:
              - auto: "methods/*.ipynb"
          - section: The exact learners
            contents:
              - auto: "methods/conjugate/*.ipynb"
          - section: Decisions
            contents:
              - auto: "decisions/*.ipynb"
          - section: Export
            contents:
              - auto: "serving/*.ipynb"
          - section: Kalman learners
            contents:
              - auto: "methods/kalman/*.ipynb"
          - section: Sequential HMC
            contents:
              - auto: "methods/hmc/*.ipynb"
          - section: VAR-GP
            contents:
              - auto: "methods/vargp/*.ipynb"
          - section: VCL, HIBNN and IVON
            contents:
              - auto: "methods/variational/*.ipynb"
          - section: Laplace, EWC and FROMP
            contents:
              - auto: "methods/curvature/*.ipynb"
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
          - section: Formats
            contents:
              - auto: "formats/*.ipynb"
