"""A web shop that tests its prices, as a WSGI application.

    python examples/web_shop.py          serves http://127.0.0.1:8000, and updates every hour

In production, start the experiment once, run any number of workers, and schedule the update:

    symbandit start examples/web_shop.toml sqlite:///shop.db
    gunicorn --workers 8 --pythonpath examples 'web_shop:shop("sqlite:///shop.db")'
    0 * * * *  symbandit update sqlite:////srv/shop/shop.db      (a line of a crontab)
"""

import html
import subprocess
import sys
import threading
import time
import uuid
from http.cookies import SimpleCookie
from pathlib import Path
from wsgiref.simple_server import make_server

import symbandit as sb

MODEL = Path(__file__).with_suffix(".toml")
USUAL_PRICE = "9.99"


def shop(url):
    experiment = sb.Experiment(url)

    def offer(visitor):
        try:
            price, action = experiment.assign(visitor).arm, "/?tested"
        except sb.DatabaseError:  # the shop stays open, and this visit is no part of the test
            price, action = USUAL_PRICE, "/"
        button = f"One mug: ${html.escape(price)} <button>Buy</button>"
        return f'<form method=post action="{action}">{button}</form>'

    def buy(visitor, request):
        if request.get("QUERY_STRING") == "tested":
            try:
                experiment.record(visitor, 1, id=f"mug-{visitor}")  # a second click counts once
            except sb.InputError as error:  # a real shop would queue it, and send it again
                print(f"The sale to {visitor} is not recorded: {error}", file=sys.stderr)
        return "Thank you."

    def application(request, respond):
        cookie = SimpleCookie(request.get("HTTP_COOKIE", "")).get("visitor")
        try:
            visitor = uuid.UUID(cookie.value if cookie else "")
        except ValueError:
            visitor = uuid.uuid4()
        if request["PATH_INFO"] != "/":  # a browser's request for an icon is no visit
            respond("404 Not Found", [])
            return []
        page = buy(visitor, request) if request["REQUEST_METHOD"] == "POST" else offer(visitor)
        cookie = f"visitor={visitor}; Max-Age=31536000; HttpOnly; SameSite=Lax"
        respond("200 OK", [("Content-Type", "text/html; charset=utf-8"), ("Set-Cookie", cookie)])
        return [page.encode()]

    return application


def update_hourly(url):
    """In a process of its own, so that the shop never loads JAX."""
    while True:
        time.sleep(3600)
        subprocess.run([sys.executable, "-m", "symbandit", "update", url], check=False)


if __name__ == "__main__":
    if not Path("shop.db").exists():
        sb.Experiment.create("sqlite:///shop.db", sb.load(MODEL))
    threading.Thread(target=update_hourly, args=["sqlite:///shop.db"], daemon=True).start()
    make_server("127.0.0.1", 8000, shop("sqlite:///shop.db")).serve_forever()
