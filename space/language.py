"""`?lang=ja` and `?lang=en`, for the page's language switch and for links."""

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LANGUAGES = ("en", "ja")


class ChosenLanguage:
    """Gradio takes the browser's language as it starts, before any script of ours; so this one goes into its HTML."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        language = QueryParams(scope.get("query_string", b"")).get("lang")
        if language not in LANGUAGES or scope["path"] != "/":
            return await self._app(scope, receive, send)
        script = f'<script>Object.defineProperty(navigator, "language", {{value: "{language}"}})</script>'

        async def rewrite(message: Message) -> None:
            if "headers" in message:
                message["headers"] = [header for header in message["headers"] if header[0] != b"content-length"]
            if "body" in message:
                message["body"] = message["body"].replace(b"</head>", f"{script}</head>".encode(), 1)
            await send(message)

        await self._app(scope, receive, rewrite)
