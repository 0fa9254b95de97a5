import pytest

from fleet_rlm.verification.sources.inline_tests import swapped

SOURCES = {
    "module.rs": "fn f() -> u8 { CODE }\n#[cfg(all(test, unix))]\n#[allow(unused)]\npub mod tests {\n    fn t() { TEST }\n}\n",
    "bare.rs": "#[test]\nfn t() { TEST }\nfn f() -> u8 {\n    CODE\n}\n",
    "doc.rs": "impl A {\n    /// ```\n    /// TEST\n    /// ```\n    #[inline]\n    pub const fn f() -> u8 { CODE }\n}\n",
    "a.js": "if (import.meta.vitest) {\n  it('t', () => TEST);\n}\nexport const f = CODE;\n",
    "doc.py": "def f():\n    '''>>> TEST'''\n    return CODE\n",
    "both.py": "def f():\n    return CODE\ndef check():\n    assert TEST\n",
}


@pytest.mark.parametrize("path", SOURCES)
def test_only_the_tests_of_a_file_are_swapped(path):
    def version(code, test):
        return SOURCES[path].replace("CODE", code).replace("TEST", test).encode()

    result = swapped(path, version("old_code", "old_test"), version("new_code", "new_test"), {"check"}).decode()
    assert [word for word in ("old_code", "old_test", "new_code", "new_test") if word in result] == [
        "old_test",
        "new_code",
    ]
    assert swapped(path, version("old_code", "same"), version("new_code", "same"), {"check"}) is None
