"""Sends one side of the example dialogue to `valtiming serve`, as one turn."""

import json

from websockets.sync.client import connect

from valtiming.audio import load_audio

pcm = (load_audio("examples/dialogue.opus")[0] * 32767).astype("<i2").tobytes()
with connect("ws://127.0.0.1:8765/?rate=16000") as socket:
    for start in range(0, len(pcm), 640):  # 20 ms each, as from a microphone
        socket.send(pcm[start : start + 640])
    socket.send(json.dumps({"type": "end_turn", "text": "It was awful.", "id": 7}))
    for message in map(json.loads, socket):
        print(message)
        if message["type"] == "turn":
            break
