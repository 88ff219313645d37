/* Included by lua.h through LUA_USER_H. */

/* Without these, `#`, `next` and sort ties differ from one process to the next. */
#define luai_makeseed(L) 0
#define l_randomizePivot() 0

struct lua_State;
void swarm_register_frames(struct lua_State *L);
#define luai_userstateopen(L) swarm_register_frames(L)


/* Running out of memory calls no message handler, so its line has to be noted before the stack unwinds. */
void swarm_before_throw(struct lua_State *L, int status);
#define LUAI_THROW(L, c) (swarm_before_throw(L, (c)->status), _longjmp((c)->b, 1))
#define LUAI_TRY(L, c, a) if (_setjmp((c)->b) == 0) { a }
#define luai_jmpbuf jmp_buf
