project:
  output-dir: _docs

website:
  title: "bayescl"
  site-url: "/"
  description: "Bayesian continual learning, derived and tested in notebooks"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
