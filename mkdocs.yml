# The manual as a site. `tox -e docs` builds it, and `tox -e docs -- serve` shows it.
site_name: scrapy_robots_ru
site_dir: build/site
hooks: [docs/site/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, README.ru.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: readthedocs
  highlightjs: false # it would load from another host; Pygments colours the code at build time
extra_css: [site/extra.css]
markdown_extensions:
  - codehilite: { noclasses: true, guess_lang: false }
  - toc: { permalink: true }
plugins:
  - search: { lang: [en, ru] }

# Under --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - По-русски: README.ru.md
  - Start:
      - setup.md
      - migration.md
      - exemptions.md
  - Understand a crawl:
      - why-dropped.md
      - pace.md
      - outages.md
      - command-line.md
  - Run in production:
      - unattended.md
      - resuming.md
      - large-crawls.md
      - redis.md
      - proxies.md
      - plugins.md
  - Decide what to keep:
      - search-index.md
      - corpus.md
      - russian-web.md
  - Look up:
      - reference.md
      - rules.md
      - page-rules.md
      - performance.md
      - CHANGELOG.md
  - Change the code:
      - CONTRIBUTING.md
      - architecture.md
