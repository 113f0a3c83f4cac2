"""The web app: server-rendered pages, which can also be published as a static site."""
