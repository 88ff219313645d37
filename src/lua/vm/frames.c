/* Finds the script line behind a call or an error, which neither Lua without `debug` nor mlua's safe API can do. */

#include <lua.h>
#include <stdio.h>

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

/* The innermost frame whose chunk came from a file. Allocates nothing. */
static int find_site(lua_State *L, lua_Debug *frame) {
  /* Each lookup walks the stack from its top, so the search is bounded. */
  for (int level = 0; level < 100 && lua_getstack(L, level, frame); level++) {
    lua_getinfo(L, "Sl", frame);
    if (frame->source[0] == '@') return 1;
  }
  return 0;
}

static int push_site(lua_State *L, const char *file, int line) {
  lua_pushstring(L, file);
  lua_pushinteger(L, line);
  return 2;
}

static int push_site_of(lua_State *L, lua_State *thread) {
  lua_Debug frame;
  return find_site(thread, &frame) ? push_site(L, frame.source + 1, frame.currentline) : 0;
}

/* site([coroutine]): the file and line that the script is at. */
static int site(lua_State *L) {
  return push_site_of(L, lua_isthread(L, 1) ? lua_tothread(L, 1) : L);
}

static _Thread_local struct {
  char file[4096];
  int line;
} exhausted;

void swarm_before_throw(lua_State *L, int status) {
  lua_Debug frame;
  if (status == LUA_ERRMEM && find_site(L, &frame)) {
    snprintf(exhausted.file, sizeof exhausted.file, "%s", frame.source + 1);
    exhausted.line = frame.currentline;
  }
}

/* exhausted_at(): the file and line where memory last ran out. */
static int exhausted_at(lua_State *L) {
  return exhausted.line ? push_site(L, exhausted.file, exhausted.line) : 0;
}

static int is_large(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TSTRING ? lua_rawlen(L, index) > 32 : lua_tonumber(L, index) > 1e6;
}

static int call_marked(lua_State *L) {
  if (is_large(L, 1) || is_large(L, 2) || is_large(L, 3)) {
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_call(L, push_site_of(L, L), 0);
  }
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

/* marked(f, mark): the C function f, which calls mark(file, line) first when it has a large argument.
   f runs in this frame, so that its errors still name it and its caller. */
static int marked(lua_State *L) {
  lua_settop(L, 2);
  lua_pushcclosure(L, call_marked, 2);
  return 1;
}

static void offer(lua_State *L, const char *name, lua_CFunction function) {
  lua_pushcfunction(L, function);
  lua_setfield(L, LUA_REGISTRYINDEX, name);
}

void swarm_register_frames(lua_State *L) {
  offer(L, "swarm.keep_caller", keep_caller);
  offer(L, "swarm.site", site);
  offer(L, "swarm.exhausted_at", exhausted_at);
  offer(L, "swarm.marked", marked);
}
