"""Analyses: facts about the IR that passes share. None of them changes it."""
