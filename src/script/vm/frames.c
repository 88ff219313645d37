/* Finds the script line behind a call or an error, which neither Lua without `debug` nor mlua's safe API can do. */

#include <lua.h>

static int return_all(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  return lua_gettop(L);
}

static int call_wrapped(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
  return lua_gettop(L);
}

/* keep_caller(f): `return f()` erases its own frame when f is written in Lua, but not when it is
   written in C. This makes a C function of f, which can still yield. */
static int keep_caller(lua_State *L) {
  lua_settop(L, 1);
  lua_pushcclosure(L, call_wrapped, 1);
  return 1;
}

/* site([coroutine]): the file and line of the innermost frame whose chunk came from a file. */
static int site(lua_State *L) {
  lua_State *thread = lua_isthread(L, 1) ? lua_tothread(L, 1) : L;
  lua_Debug frame;
  /* Each lookup walks the stack from its top, so the search is bounded. */
  for (int level = 0; level < 100 && lua_getstack(thread, level, &frame); level++) {
    lua_getinfo(thread, "Sl", &frame);
    if (frame.source[0] == '@') {
      lua_pushstring(L, frame.source + 1);
      lua_pushinteger(L, frame.currentline);
      return 2;
    }
  }
  return 0;
}

void swarm_register_frames(lua_State *L) {
  lua_pushcfunction(L, keep_caller);
  lua_setfield(L, LUA_REGISTRYINDEX, "swarm.keep_caller");
  lua_pushcfunction(L, site);
  lua_setfield(L, LUA_REGISTRYINDEX, "swarm.site");
}
