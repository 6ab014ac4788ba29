"""A trained model as a folder of ONNX, NumPy and JSON files. No file is ever unpickled.

Nodes are numbered items first, then entities, then users where the model embeds them.
"""
