import os

P = eval(os.environ.get("P", "{}"))
