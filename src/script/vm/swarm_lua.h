/* Included by lua.h through LUA_USER_H. */

/* Without these, `#`, `next` and sort ties differ from one process to the next. */
#define luai_makeseed(L) 0
#define l_randomizePivot() 0

struct lua_State;
void swarm_register_frames(struct lua_State *L);
#define luai_userstateopen(L) swarm_register_frames(L)
