"""Stands in for DCGM's exporter, and writes each alert that it is sent to a file."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIGURES: dict[str, int] = {
    "GPU_UTIL": 40,
    "FB_USED": 1024,
    "FB_FREE": 3072,
    "GPU_TEMP": 55,
    "POWER_USAGE": 120,
    "XID_ERRORS": 0,
    "UNCORRECTABLE_REMAPPED_ROWS": 0,
    "ROW_REMAP_FAILURE": 0,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        lines = [
            f'DCGM_FI_DEV_{name}{{gpu="{gpu}",UUID="GPU-{gpu}",modelName="Tesla V100"}} {value}\n'
            for name, value in FIGURES.items()
            for gpu in range(2)
        ]
        self.answer("".join(lines))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with open("/run/received", "a") as file:
            file.write(f"{self.client_address[0]} {body.strip()}\n")
        self.answer("ok")

    def answer(self, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


ThreadingHTTPServer(("", 9400), Handler).serve_forever()
