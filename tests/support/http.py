"""Requests to the dashboard, from outside a browser."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from edgeguard.dashboard.settings import Credentials

LOGIN = Credentials("operator", "correct hörse")


def logged_in(password=LOGIN.password):
    return {"Authorization": f"Basic {base64.b64encode(f'operator:{password}'.encode()).decode()}"}


def ask(address, path, headers=None, body=None, tls=None):
    host = urlsplit(address).netloc
    with closing(HTTPSConnection(host, context=tls) if tls else HTTPConnection(host)) as connection:
        headers = {"Content-Type": "application/json", **(logged_in() if headers is None else headers)}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
