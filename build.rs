//! Compiles Lua 5.4 with the settings in `src/lua/vm/`, which make it deterministic, and the Lua files that every
//! run loads.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    build_lua(&Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("src/lua/vm"));
    let (lua, out) = (mlua::Lua::new(), Path::new(&env::var("OUT_DIR")?).join("bytecode"));
    for folder in ["lua/prelude", "connectors"] {
        println!("cargo:rerun-if-changed={folder}");
        fs::create_dir_all(out.join(folder))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let Some(file) = entry.file_name().into_string().ok().filter(|name| name.ends_with(".lua")) else {
                continue;
            };
            let name = if folder == "connectors" { format!("@{file}") } else { "=swarm".into() };
            let function = lua.load(fs::read(entry.path())?).set_name(name).into_function();
            let function = function.map_err(|error| format!("{folder}/{file}: {error}"))?;
            fs::write(out.join(folder).join(file), function.dump(false))?;
        }
    }
    Ok(())
}

fn build_lua(vm: &Path) {
    let flags = format!("{} -DLUA_USER_H=<swarm_lua.h>", env::var("CFLAGS").unwrap_or_default());
    // `lua-src` takes compiler settings from the environment alone.
    #[allow(unsafe_code)]
    // SAFETY: the build script has started no other thread.
    unsafe {
        env::set_var("CFLAGS", flags);
        env::set_var("C_INCLUDE_PATH", vm);
    }
    let lua = lua_src::Build::new().opt_level("2").debug(false).build(lua_src::Lua54);
    cc::Build::new()
        .file(vm.join("frames.c"))
        .include(lua.include_dir())
        .opt_level(2)
        .link_lib_modifier("+whole-archive")
        .compile("swarm_frames");
    lua.print_cargo_metadata();
    println!("cargo:rerun-if-changed=src/lua/vm");
}
