"""The Python side of the widgets. It takes plain data and imports nothing of the engine."""
