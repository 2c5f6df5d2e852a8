"""The live page of `twin explore`.

`board` holds two designs and `whiteboard` what the designer does to them. `answers` keeps workers
busy with the functions of `scanning`. `view` draws it all, and `server` serves that behind `guard`.
"""
