//! Which files are tests, by the conventions of each ecosystem.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestFileKind {
    Test,
    /// A fixture, a snapshot or another file that tests read.
    TestData,
    /// It decides which tests run, or how.
    RunnerConfig,
}

const TEST_DIRS: &str =
    "__fixtures__ __mocks__ __snapshots__ __tests__ cypress e2e spec specs test testdata tests";
const CODE: &str = "bash bats c cc cjs cpp cs cts dart ex exs go java js jsx kt lua mjs mts php \
    py rb rs scala sh swift ts tsx";
const SNAPSHOTS: &str = "ambr golden snap";
/// The names of test runners' config files. [`RUNNER_CONFIG_STEMS`] has those with any extension.
const RUNNER_CONFIG: &str = ".borp.yaml .borp.yml .c8rc .coveragerc .mocharc .npmrc .nycrc \
    .pytest.ini .pytest.toml .rspec .taprc conftest.py jasmine.json mocha.opts nextest.toml \
    noxfile.py phpunit.xml phpunit.xml.dist pytest.ini pytest.py pytest.toml sitecustomize.py \
    tox.ini tox.toml unittest.py usercustomize.py";
const RUNNER_CONFIG_STEMS: &str = ".c8rc .mocharc .nycrc ava.config cypress.config jest.config \
    jest.setup karma.conf playwright.config setupTests vitest.config vitest.setup vitest.workspace";
/// In a new test file, each of these can end the run or leave other tests out of it.
const STOPS_TESTS: [&str; 9] = [
    ".only(",
    "func TestMain(",
    "os.Exit(",
    "os._exit(",
    "process.exit(",
    "process::exit(",
    "pytest.exit(",
    "pytest_plugins",
    "sys.exit(0",
];
const DECLARATIONS: [&str; 11] = [
    "async def test",
    "def test",
    "fn ",
    "func Example",
    "func Fuzz",
    "func Test",
    "it ",
    "it(",
    "it.",
    "test(",
    "test.",
];

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// `named_tests` replaces the conventions for tests, but not those for a runner's config.
pub fn role(path: &str, named_tests: Option<&[String]>) -> Option<TestFileKind> {
    let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_cargo_config = dir.rsplit('/').next() == Some(".cargo") && stem == "config";
    if is_in(RUNNER_CONFIG, name) || is_in(RUNNER_CONFIG_STEMS, stem) || is_cargo_config {
        return Some(TestFileKind::RunnerConfig);
    }
    let is_code = is_in(CODE, extension);
    let belongs_to_tests = match named_tests {
        Some(named) => named.iter().any(|test| test == path),
        None => {
            dir.split('/').any(|dir| is_in(TEST_DIRS, dir))
                || path.starts_with("testing/")
                || is_in(SNAPSHOTS, extension)
                || is_code && has_test_name(stem, extension)
        }
    };
    let is_data = dir.split('/').any(|dir| dir.contains("fixtures") || dir == "testdata");
    belongs_to_tests.then_some(if is_code && !is_data {
        TestFileKind::Test
    } else {
        TestFileKind::TestData
    })
}

fn has_test_name(stem: &str, extension: &str) -> bool {
    // In Go only one ending makes a test, and in Rust a `test_util` is often part of the library.
    let starts_like_test = !["go", "rs"].contains(&extension)
        && ["test_", "test-", "run_tests", "run-tests", "runtests"]
            .iter()
            .any(|start| stem.starts_with(start));
    let endings =
        ["_test", "_tests", "-test", ".test", ".test-d", ".spec", "_spec", "Test", "Tests"];
    match extension {
        "go" => stem.ends_with("_test"),
        "bats" => true,
        _ => {
            starts_like_test
                || ["test", "tests"].contains(&stem)
                || endings.iter().any(|ending| stem.ends_with(ending))
        }
    }
}

pub fn can_stop_other_tests(text: &str) -> bool {
    STOPS_TESTS.iter().any(|sign| text.contains(sign))
}

/// The lines that look like the start of a test.
pub fn test_declarations(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| DECLARATIONS.iter().any(|start| line.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_get_the_role_that_their_ecosystem_gives_them() {
        let cases = [
            (
                Some(TestFileKind::Test),
                "tests/test_a.py pkg/a_test.go src/a.spec.ts test.js src/lexer/tests.rs \
                 spec/a_spec.rb src/test/java/A.java scripts/test.sh",
            ),
            (
                Some(TestFileKind::TestData),
                "test/data.json pkg/testdata/a.go src/__snapshots__/a.snap tests/fixtures/a.py",
            ),
            (
                Some(TestFileKind::RunnerConfig),
                "conftest.py tests/conftest.py web/jest.config.mjs .mocharc.json .cargo/config.toml",
            ),
            (
                None,
                "src/latest.py contest.go test_util.go src/test_util.rs docs/test.md src/testing/a.py",
            ),
        ];
        for (expected, paths) in cases {
            for path in paths.split_whitespace() {
                assert_eq!(role(path, None), expected, "{path}");
            }
        }
    }

    #[test]
    fn the_key_replaces_the_conventions_for_tests_only() {
        let named = ["checks/a.py".to_owned()];
        assert_eq!(role("checks/a.py", Some(&named)), Some(TestFileKind::Test));
        assert_eq!(role("django/test/client.py", Some(&named)), None);
        assert_eq!(role("conftest.py", Some(&named)), Some(TestFileKind::RunnerConfig));
    }
}
