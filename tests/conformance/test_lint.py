"""The lints that find tests without an assertion, and includes that go the wrong way."""

import re
import subprocess
import sys

from conftest import ROOT

PYTHON = """
import pytest
from conftest import shared_check

def check(value): assert value
def through_another(value): check(value)
def circular(): circular()
def run(): assert start().returncode == 0

@pytest.fixture
def checked_input():
    assert check(1)

@pytest.fixture
def checker():
    def inner(value): assert value
    return inner

def test_plain(): assert 1 + 1 == 2
def test_raises():
    with pytest.raises(KeyError): {}[0]
def test_library(): torch.testing.assert_close(1, 1)
def test_helpers(): through_another(1)
def test_imported(): shared_check(1)
def test_nested():
    def inner(value): check(value)
    list(map(inner, [1]))
def test_function_from_a_fixture(checker): checker(1)
def test_own_status(): assert start().returncode == 2

def test_silent_print(): print("assert False")  # assert False
def test_silent_constant(): assert True
def test_silent_circle(): circular()
def test_silent_status(): run()
def test_silent_fixture(checked_input): print(checked_input)
def test_silent_shared_fixture(command): command()
def test_silent_unused():
    def inner(): assert 0
def test_silent_namesake():
    def inner(): pass
    inner()
class TestGroup:
    def test_silent_method(self): pass
"""

CONFTEST = """
def shared_check(value): assert value

@pytest.fixture
def command():
    def command(): assert start().stderr == ""
    return command
"""

CPP = r"""
#include "support/checks.hpp"
namespace {
template <class T> auto check(T value) -> void { if (value) { EXPECT_EQ(value, 1); } }
void prepare() { if (true) { run(); } }
class Fixture : public testing::Test {
  void SetUp() override { ASSERT_TRUE(ready()); }
  void verify() const { check<int>(1); }
};
TEST(Suite, Plain) { const char brace = '}'; ASSERT_EQ(1'000, f("}")); }
TEST(Suite, Helper) { check(1); }
TEST_P(Suite,
       Header) { shared_check(); }
TEST_F(Fixture, Method) { verify(); }

TEST(Suite, silent_comment) { prepare(); /* EXPECT_TRUE(x); */ }  // EXPECT_TRUE(x);
TEST(Suite, silent_text) { if (f(R"x(" EXPECT_TRUE(x) )x")) { print("check(1)"); } }
TEST_F(Fixture, silent_set_up) { SUCCEED(); }
}
"""


def lint(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return subprocess.run([sys.executable, ROOT / ".ci" / "lint_assertions.py", folder], capture_output=True, text=True)


def test_it_names_just_the_python_tests_that_assert_nothing(tmp_path):
    done = lint(tmp_path, {"test_some.py": PYTHON, "conftest.py": CONFTEST})
    assert sorted(re.findall(r"(\w+) asserts nothing", done.stdout)) == sorted(re.findall(r"test_silent\w+", PYTHON))
    assert done.returncode == 1


def test_it_names_just_the_googletests_that_assert_nothing_with_their_lines(tmp_path):
    header = "inline void shared_check() { ADD_FAILURE(); }"
    done = lint(tmp_path, {"layer/some_test.cpp": CPP, "support/checks.hpp": header})
    wanted = [str(number) for number, line in enumerate(CPP.splitlines(), 1) if "silent" in line]
    assert re.findall(r"some_test.cpp:(\d+): \w+\.silent_\w+ asserts nothing", done.stdout) == wanted
    assert "3 tests have none" in done.stdout and done.returncode == 1


def test_it_passes_tests_that_assert(tmp_path):
    assert lint(tmp_path, {"test_some.py": "def test_sum(): assert 1 + 1 == 2"}).returncode == 0


def test_an_include_of_a_later_layer_or_of_a_guest_is_found(tmp_path):
    includes = {
        "src/io/down.cpp": "abrupt/core/error.hpp",
        "src/io/up.cpp": "model/layout.hpp",
        "include/abrupt/run/guest.hpp": "abrupt/solvers/transport.hpp",
        "src/methods/one/own.cpp": "methods/one/models/own.hpp",
        "src/methods/one/core.cpp": "train/trainer.hpp",
        "src/methods/one/other.cpp": "methods/two/other.hpp",
        "src/top.cpp": "methods/two/other.hpp",
    }
    for name, header in includes.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{header}"\n')
    done = subprocess.run([sys.executable, ROOT / ".ci/lint_layers.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.findall(r"(\w+)\.[ch]pp: ", done.stdout) == ["guest", "up", "other"]
