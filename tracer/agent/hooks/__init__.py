"""What runs inside a recorded Python program. native/frameworks.c loads this folder under a name of its own.

That Python may be any from 3.9, without hipscope or its dependencies. So these modules import only each other, by
relative names, and the standard library. A hook is handed its framework, and never imports one.
"""
