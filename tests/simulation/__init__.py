"""Whole crawls that nobody designed, on the virtual clock, held to the package's promises.

    draw.py        a seed gives a plan: sites, their pages and troubles, settings, stops
    plan.py        what a plan holds, and how it is printed
    troubles.py    the ways in which a site fails to serve a page
    server.py      answers as a drawn site would, and notes each answer
    spider.py      the user's project: a spider and its pipelines, which keep a journal
    history.py     runs a plan, with its stops and resumes, and gathers what happened
    statements.py  what must hold of every history
    losses.py      when a page may fail to arrive
    costs.py       how long a crawl may stand idle
    verdict.py     runs one seed, and says what it broke

The statements are worked out from the plan, the sites' answers and stock Scrapy's run of the same
plan. Nothing here uses a private name of the package.
"""
