"""What a command may use of the main screen."""

from contextlib import AbstractContextManager
from typing import Protocol

from textual.app import App

from hipscope.views.explorer.chrome import Prompt
from hipscope.views.explorer.loader import Loader
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.session import Session


class Controls(Protocol):
    session: Session
    loader: Loader
    prompt: Prompt

    @property
    def app(self) -> App[object]: ...

    @property
    def view(self) -> View: ...

    def sync(self) -> None: ...

    def reporting_failure(self) -> AbstractContextManager[None]: ...
