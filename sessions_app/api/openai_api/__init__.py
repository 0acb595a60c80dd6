"""OpenAI's API, in which each agent is a model and each call is a run."""
