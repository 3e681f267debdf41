repos:
  - repo: local
    hooks:
      - id: pyflakes
        name: pyflakes
        language: python
        additional_dependencies: [pyflakes]
        entry: pyflakes
        types: [python]
