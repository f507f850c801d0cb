"""Looking inside a run.

recorder.py   watches the engine, and fills in a Run (run.py)
findings/     reads a Run, and says where trouble began
export.py     turns a Run into the plain data that the stepper draws
trace.py      record(), and the Trace that puts these together
"""
