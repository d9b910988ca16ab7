# The bundled synthetic sample, in minutes. Each notebook's parameter cell holds these settings.
profile: {}
