"""The operators' page: an MQTT client like any other."""
