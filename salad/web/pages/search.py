"""The Search page."""

from salad.web.page import Page
from salad.web.search_index import SearchIndex

MAX_RESULTS_PER_KIND = 30


class SearchPage(Page):
    """The teams, players and games that match the `q` parameter. A static site filters client-side."""

    title = "Search"
    in_menu = False

    def body(self) -> str:
        request = self.request
        index = self.data.memoize(
            "search", request.ratings_date, lambda: SearchIndex(self.data.tables, request.ratings_date)
        )
        if request.is_static:
            results = [
                result
                for result in index.entries
                if request.build_url(result.page, result.id, season=result.season)
            ]
        else:
            results = index.search(request.get_parameter("q"))
        max_results = len(results) if request.is_static else MAX_RESULTS_PER_KIND
        return request.render_template(
            "search.html",
            results=results,
            max_results=max_results,
            suggestion=None if results else index.suggest_entry(request.get_parameter("q")),
        )
