"""The views, one to a module. `listing.py` lists them."""
