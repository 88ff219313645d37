//! Which values are plainly secret, and how they are masked.

use swarm::{config::Environment, model::Secrets, workspace::find_secrets};

const KEY: &str = "sk_test_51Habc9XyZ";

fn found_in(text: &str) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(".env"), text).unwrap();
    find_secrets(&Environment::default(), dir.path(), [".env"]).into_values().collect()
}

#[test]
fn a_line_counts_however_people_write_it() {
    for line in [
        "API_KEY=%",
        "\u{feff}API_KEY=%\r\nPORT=80\r\n",
        "A=1\n\n  export api_key = % # the sandbox's\n",
        "API_KEY=\"%\" # quoted",
        "API_KEY='%'",
        "PORT=80\rAPI_KEY=%\r",
        "# OLD_TOKEN=%",
        "stripe.secret: %",
        "it's not an assignment\nPGPASSWORD=%",
        "DATABASE_URL=postgres://app:%@db:5432/app",
        "REMOTE=https://%@example.com/repo.git",
        "OPENAI_PROJECT_KEY=%",
        "BUS=Endpoint=sb://a/;SharedAccessKey=%",
        "CONNECTION=Server=db;Password=%;Pooling=true",
    ] {
        assert_eq!(found_in(&line.replace('%', KEY)), [KEY], "{line}");
    }
    assert_eq!(found_in("SIGNING_KEY=\"first line 1\nsecond\\nthird\"\n"), ["first line 1\nsecond\nthird"]);
    assert_eq!(found_in(&format!("CHAT=https://example.com/bot12:{KEY}{KEY}")), [format!("12:{KEY}{KEY}")]);
    assert_eq!(found_in("A_TOKEN=first-value-1\nA_TOKEN=second-value-2\n").len(), 2);
    assert_eq!(found_in("CACHES=redis://:first-123@a,redis://:second-123@b").len(), 2);
    for value in ["$Ecr3t!9xQ2mZ", "correct-horse-battery", "/Kx9aQ/7bPl2+zWq", "supersecretpassword"] {
        assert_eq!(found_in(&format!("DB_PASSWORD={value}")), [value]);
    }
}

#[test]
fn short_and_common_values_and_other_names_do_not() {
    let text = "API_KEY=test\nDB_PASSWORD=postgres\nSECRET_KEY=development\nAUTH_ENABLED=false\nMAX_TOKENS=100000000
        SECRET=change-me\nTOKEN_FILE=Token-1.json\nTLS_KEY=/etc/ssl/Site.key\nAUTH_URL=https://example.com/oauth/token
        DATABASE_URL=postgres://postgres:postgres@localhost/app\nAPI_TOKEN=${OTHER_TOKEN}\nAPI_TOKEN=<your token here>
        PUBLIC_KEY=abcdef0123456789\nKEYBOARD=us-intl-2024\nTOKENIZER=bert-base-2\nAUTHOR=someone-1@example.com
        PWD=/Work-1\nOLDPWD=/Work-2\nCACHE_KEY=linux-x64-1\nREMOTE=ssh://git@example.com/repo\nEMPTY_TOKEN=\nBUILD=0123456789abcdef
        AUTH_USER_MODEL=accounts.CustomUser\nAUTH_REDIRECT=/dashboard\nRESET_TOKEN_TABLE=password_reset_tokens
        AWS_SECRET_REGION=us-east-1\nJWT_ISSUER=my-shop-api\nAPP_CREDENTIALS=service-account.json\nSSL_KEY=certs/server.key
        SSH_PRIVATE_KEY=/Users/Alice/.ssh/id_rsa\nSTEP_KEY=run-unit-tests\nISSUE_KEY=SHOP-1234
        ORIGIN=https://acmecorp2@example.com/a\nGIT_CONFIG_KEY_0=safe.directory\nSSH_AUTH_SOCK=/tmp/ssh-X8a9b/agent.1";
    assert_eq!(found_in(text), [""; 0]);
}

#[test]
fn the_start_of_a_secret_is_masked_where_an_excerpt_ends() {
    let secrets = Secrets::new([KEY.as_bytes()]).unwrap();
    assert_eq!(secrets.redact_text("curl é sk_test_51H… and sk_… or sk_test"), "curl é [redacted] and sk_… or sk_test");
}

#[test]
fn only_the_possible_start_of_a_secret_is_held_back() {
    let mut redactor = Secrets::new([&b"swordfish"[..]]).unwrap().redactor();
    assert_eq!(&*redactor.feed(b"a line\n", false), b"a line\n");
    assert_eq!(&*redactor.feed(b"a sword", false), b"a ");
    assert_eq!(&*redactor.feed(b"fish\n", false), b"[redacted]\n");
}

#[test]
fn every_split_gives_the_same_masked_text() {
    let secrets = Secrets::new([&b"abc"[..], b"abcdef", b"efgh", b"q\"r"]).unwrap();
    let input = b"abcdefgh, abc, ab, {\"k\":\"q\\\"r\"} abcde";
    for size in 1..=input.len() {
        let mut redactor = secrets.redactor();
        let mut output: Vec<u8> = input.chunks(size).flat_map(|piece| redactor.feed(piece, false).to_vec()).collect();
        output.extend(redactor.feed(b"", true).iter());
        let expected = "[redacted], [redacted], ab, {\"k\":\"[redacted]\"} [redacted]de";
        assert_eq!(String::from_utf8(output).unwrap(), expected, "pieces of {size}");
    }
}
