PYTHON ?= python3
BIN := .venv/bin
MESA := libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri
XVFB := xvfb xauth libglx-mesa0

# Installs Debian packages as root; anyone else is shown the command.
define apt_install
if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(1); \
else \
	echo "$(2) On Debian or Ubuntu, run: sudo apt-get install $(1)" >&2; $(3); \
fi
endef

.PHONY: demo test gpu lint install opengl xvfb chromium

demo: install
	$(BIN)/python cli.py demo

# Two files run at a time, so idle threads must sleep rather than spin.
test: install xvfb chromium lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

gpu: install
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed opengl

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

opengl: .venv/installed
	@$(BIN)/python -c "from render.gl.context import shared_context; shared_context()" 2>/dev/null \
		|| $(call apt_install,$(MESA),OpenGL is missing.,exit 1)

xvfb:
	@[ "$$(uname)" != Linux ] || { command -v xvfb-run && command -v xauth; } >/dev/null \
		|| $(call apt_install,$(XVFB),The test of the GLFW back end needs Xvfb and will be skipped.,true)

chromium:
	@[ "$$(uname)" != Linux ] || command -v chromium >/dev/null \
		|| $(call apt_install,chromium,The tests of the viewer's pages need Chromium and will be skipped.,true)
