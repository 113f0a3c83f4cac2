"""A made-up page, written as the manual says to add one."""

from salad.web.page import Page


class Draft(Page):
    title = "Draft"

    def body(self):
        return f"<p>{self.desk.tables.games['home'].nunique()} teams will pick.</p>"
