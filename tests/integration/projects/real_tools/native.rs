use super::{Sample, Server};
use crate::support::write;

#[test]
#[ignore = "needs a C linker and Cargo's registry"]
fn cargo() {
    const MANIFEST: &str =
        "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n\n[dependencies]\nitoa = '1'\n";
    let sample = Sample {
        tools: "cargo rustc rustdoc cc ld",
        files: &[
            (".gitignore", "target\n"),
            ("Cargo.toml", MANIFEST),
            ("src/lib.rs", "pub fn answer() -> String { itoa::Buffer::new().format(41).into() }\n"),
            ("tests/answer.rs", "#[test]\nfn answer() { assert_eq!(app::answer(), \"42\") }\n"),
        ],
        source: "src/lib.rs",
        install: "cargo test --no-run",
        check: "cargo test --locked",
        require: "echo 'pub use either::Either;' >> src/lib.rs",
        add: "cargo add either@1; cargo check",
        remove: "cargo remove either",
    };
    sample.agrees();
}

/// Its modules come from a proxy on the loopback, as a company's would from its own.
#[test]
#[ignore = "needs Go"]
fn go() {
    const TEST: &str = "package app\n\nimport \"testing\"\n\nfunc TestAnswer(t *testing.T) {\n\tif Answer != 42 {\n\t\tt.Fail()\n\t}\n}\n";
    let sample = Sample {
        tools: "go python3",
        files: &[
            ("go.mod", "module example.com/app\n\ngo 1.21\n"),
            ("app.go", "package app\n\nimport \"example.com/first\"\n\nconst Answer = 41 * first.One\n"),
            ("app_test.go", TEST),
        ],
        source: "app.go",
        install: "go mod tidy; go test -run None ./...",
        check: "go test ./...",
        require: r#"sed -i '/^import/a import _ "example.com/second"' app.go"#,
        add: "go get example.com/second",
        remove: "go mod edit -droprequire example.com/second",
    };
    let project = sample.project();
    for name in ["first", "second"] {
        let (module, place) = (format!("example.com/{name}"), |file| format!("proxy/example.com/{name}/@v/{file}"));
        write(&project.outside(&place("list")), "v1.0.0\n");
        write(&project.outside(&place("v1.0.0.info")), r#"{ "Version": "v1.0.0" }"#);
        write(&project.outside(&place("v1.0.0.mod")), format!("module {module}\n"));
        write(&project.outside(&format!("{name}/one.go")), format!("package {name}\n\nconst One = 1\n"));
        let pack = format!("git archive --prefix={module}@v1.0.0/ -o ../{} $(git write-tree)", place("v1.0.0.zip"));
        project.sh(&format!("cd ../{name}; git init -q; git add -A; {pack}"));
    }
    let proxy = Server::start(&project, "python3 -m http.server --bind 127.0.0.1 --directory proxy");
    project.sh(&format!("go env -w GOPROXY=http://127.0.0.1:{} GOSUMDB=off", proxy.port));
    sample.agrees_in(&project, &[]);
    // Its folders are read-only.
    project.sh("go clean -modcache");
}

/// The programs in `build/` record where their library is, and must not find the checkout's.
#[test]
#[ignore = "needs CMake and a C compiler"]
fn cmake() {
    const LISTS: &str = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nenable_testing()\n\
        add_library(answer SHARED src/answer.c)\nadd_executable(check tests/check.c)\n\
        target_link_libraries(check answer)\nadd_test(NAME check COMMAND check)\n";
    let sample = Sample {
        tools: "cmake ctest make nproc cc as ld ar ranlib",
        files: &[
            (".gitignore", "build\n"),
            ("CMakeLists.txt", LISTS),
            ("src/answer.c", "int answer(void) { return 41; }\n"),
            ("tests/check.c", "int answer(void);\nint main(void) { return answer() != 42; }\n"),
        ],
        source: "src/answer.c",
        install: "cmake -B build; cmake --build build",
        check: "cmake -B build; cmake --build build; ctest --test-dir build",
        require: "echo 'double cbrt(double); double root(double x) { return cbrt(x); }' >> src/answer.c",
        add: "echo 'target_link_libraries(answer PRIVATE m)' >> CMakeLists.txt",
        remove: "sed -i '/PRIVATE m/d' CMakeLists.txt",
    };
    sample.agrees();
}
