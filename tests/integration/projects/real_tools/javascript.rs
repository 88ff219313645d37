use super::Sample;

const IGNORED: (&str, &str) = (".gitignore", "node_modules\n.yarn\n.pnp.*\n");
const MANIFEST: &str =
    r#"{ "name": "app", "scripts": { "test": "node app.test.js" }, "dependencies": { "ms": "2.1.3" } }"#;
const SOURCE: &str = "module.exports = require('ms')('41ms')\n";
const TEST: &str = "require('assert').equal(require('./src'), 42)\n";

const NPM: Sample = Sample {
    tools: "node npm",
    files: &[IGNORED, ("package.json", MANIFEST), ("src/index.js", SOURCE), ("app.test.js", TEST)],
    source: "src/index.js",
    install: "npm install --no-audit",
    check: "npm ci --no-audit; npm test",
    require: r#"echo "require('is-number')" >> src/index.js"#,
    add: "npm install --no-audit is-number@7.0.0",
    remove: "npm uninstall --no-audit is-number",
};

#[test]
#[ignore = "needs npm and its registry"]
fn npm() {
    NPM.agrees();
}

#[test]
#[ignore = "needs npm and its registry"]
fn npm_with_an_ignored_lockfile() {
    // `npm pkg` leaves the lockfile out of date, which a fresh clone never sees.
    let sample = Sample {
        check: "npm install --no-audit; npm test",
        add: "npm pkg set dependencies.is-number=7.0.0",
        remove: "npm pkg delete dependencies.is-number",
        ..NPM
    };
    sample.agrees_in(&sample.project().with(".gitignore", "node_modules\npackage-lock.json\n"), &[]);
}

#[test]
#[ignore = "needs pnpm and its registry"]
fn pnpm_workspace() {
    const APP: &str =
        r#"{ "name": "app", "scripts": { "test": "node app.test.js" }, "dependencies": { "lib": "workspace:*" } }"#;
    let sample = Sample {
        tools: "node pnpm",
        files: &[
            IGNORED,
            ("package.json", r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }"#),
            ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
            ("packages/app/package.json", APP),
            ("packages/app/app.test.js", "require('assert').equal(require('lib'), 42)\n"),
            ("packages/lib/package.json", r#"{ "name": "lib", "dependencies": { "ms": "2.1.3" } }"#),
            ("packages/lib/index.js", SOURCE),
        ],
        source: "packages/lib/index.js",
        install: "pnpm install",
        check: "pnpm install --frozen-lockfile; pnpm --recursive test",
        require: r#"echo "require('is-number')" >> packages/lib/index.js"#,
        add: "pnpm --filter lib add is-number@7.0.0",
        remove: "pnpm --filter lib remove is-number",
    };
    sample.agrees();
}

#[test]
#[ignore = "needs Yarn and its registry"]
fn yarn() {
    let sample = Sample {
        tools: "node yarn",
        install: "yarn install",
        check: "yarn install --immutable; yarn test",
        add: "yarn add is-number@7.0.0",
        remove: "yarn remove is-number",
        ..NPM
    };
    sample.agrees();
}

#[test]
#[ignore = "needs Bun and its registry"]
fn bun() {
    let sample = Sample {
        tools: "node bun",
        install: "bun install",
        check: "bun install --frozen-lockfile; bun run test",
        add: "bun add is-number@7.0.0",
        remove: "bun remove is-number",
        ..NPM
    };
    sample.agrees();
}
