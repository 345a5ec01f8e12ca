PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint test/constraints.txt
export PATH := $(BIN):$(PATH)
# The ROS 2 wheels set this in their own interpreter; inherited, it disables them in the next.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: demo setup test lint docs gpu

demo: $(VENV)/.runtime
	test -d out/demo_drive || $(BIN)/gccg simulate --out out/demo_drive
	$(BIN)/gccg run out/demo_drive --out out/demo --map out/demo_drive/aerial.tif

setup: $(VENV)/.development $(VENV)/.tf2_msgs

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python test/reference_pages.py

gpu: $(VENV)/.development
	$(BIN)/python -c 'import tensorrt' || $(PIP) --editable '.[gpu]'
	test -d out/demo_drive || $(BIN)/gccg simulate --out out/demo_drive
	$(BIN)/pytest -m gpu test/test_backends.py
	rm -f out/gpu_compact.json out/gpu_paper.json
	$(BIN)/gccg benchmark out/demo_drive --backend tensorrt --out out/gpu_compact.json \
		--map out/demo_drive/aerial.tif
	$(BIN)/gccg benchmark out/demo_drive --backend tensorrt --out out/gpu_paper.json \
		--preset paper --limit 3 --rounds 1 --baselines diffusers torch

$(VENV)/.runtime: setup.py package.xml test/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=24'
	$(PIP) --editable '.[text]'
	touch $@

$(VENV)/.development: $(VENV)/.runtime test/requirements.txt
	$(PIP) --editable '.[dev,train]' --requirement test/requirements.txt
	touch $@

$(VENV)/.tf2_msgs: $(VENV)/.development $(wildcard test/tf2_msgs/*.* test/tf2_msgs/msg/*)
	AMENT_PREFIX_PATH=$(VENV) $(BIN)/cmake -S test/tf2_msgs -B $(VENV)/build/tf2_msgs -G Ninja \
		-Wno-dev --log-level=ERROR -DBUILD_TESTING=OFF -DCMAKE_INSTALL_MESSAGE=NEVER \
		-DCMAKE_PREFIX_PATH=$(VENV) -DCMAKE_INSTALL_PREFIX=$(VENV) -DPython3_EXECUTABLE=$(BIN)/python
	AMENT_PREFIX_PATH=$(VENV) $(BIN)/cmake --build $(VENV)/build/tf2_msgs --target install
	touch $@
