from support.api_fixtures import api, repo  # noqa: F401
