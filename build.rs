//! Compiles Lua 5.4 with the settings in `src/script/vm/`, which make it deterministic.

use std::{env, path::Path};

fn main() {
    let vm = Path::new(&env::var("CARGO_MANIFEST_DIR").expect("cargo sets it")).join("src/script/vm");
    let flags = format!("{} -DLUA_USER_H=<swarm_lua.h>", env::var("CFLAGS").unwrap_or_default());
    // `lua-src` takes compiler settings from the environment alone.
    #[allow(unsafe_code)]
    // SAFETY: the build script has started no other thread.
    unsafe {
        env::set_var("CFLAGS", flags);
        env::set_var("C_INCLUDE_PATH", &vm);
    }
    let lua = lua_src::Build::new().opt_level("2").debug(false).build(lua_src::Lua54);
    cc::Build::new()
        .file(vm.join("frames.c"))
        .include(lua.include_dir())
        .opt_level(2)
        .link_lib_modifier("+whole-archive")
        .compile("swarm_frames");
    lua.print_cargo_metadata();
    println!("cargo:rerun-if-changed=src/script/vm");
}
