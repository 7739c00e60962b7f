"""Signals as they are met on the air: every setting and flaw is drawn anew for each frame.

An emitter takes a generator, a number of samples and a bandwidth in cycles a sample, and gives complex
baseband that fills about that band around zero.
"""
