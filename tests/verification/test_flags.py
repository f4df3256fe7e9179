from coder.verification.flags import configures_tests

PYPROJECT = b'[project]\nname = "a"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'


def test_only_a_shared_files_test_sections_count():
    assert configures_tests("pyproject.toml", PYPROJECT, PYPROJECT.replace(b"-q", b"-k easy"))
    assert not configures_tests("pyproject.toml", PYPROJECT, PYPROJECT.replace(b'"a"', b'"b"'))
    assert configures_tests("tests/conftest.py", b"", b"x = 1")
    gradle = b'version = "1"\ntasks.withType<Test> {\n    filter { }\n    useJUnitPlatform()\n}\n'
    assert configures_tests("build.gradle.kts", gradle, gradle.replace(b"useJUnitPlatform()", b"enabled = false"))
    assert not configures_tests("build.gradle.kts", gradle, gradle.replace(b'"1"', b'"2"'))
