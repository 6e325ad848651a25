"""The fallback for a kernel of which nothing better is known: guesses from its signature, grid and integers.

The rest of hipscope uses only the names here. What a better source covers never comes this way.
"""

from hipscope.tracer.model.access.guesses.doubts import AccessDoubt, weighed
from hipscope.tracer.model.access.guesses.end_pointers import may_be_an_end
from hipscope.tracer.model.access.guesses.signatures import guessed_accesses
from hipscope.tracer.model.access.guesses.spans import places_spanned

__all__ = ["AccessDoubt", "guessed_accesses", "may_be_an_end", "places_spanned", "weighed"]
