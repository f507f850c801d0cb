"""Each lesson's questions, hints, checks and solutions, kept here so that no cell gives an answer away.

`Lesson("01")` loads `lesson_01.py`, which defines `QUESTIONS` and `EXERCISES`. Students' stored notebooks
refer to the entries by key, so a key is never renamed or removed.
"""
