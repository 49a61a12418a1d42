"""The shipped recipes, and the code that reads them."""
