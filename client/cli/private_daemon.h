/* A knnd for this process alone, on a socket that only its user can reach. It ends with us. */
#ifndef CLIENT_CLI_PRIVATE_DAEMON_H
#define CLIENT_CLI_PRIVATE_DAEMON_H

/* Runs the knnd beside this program, or else on PATH. Returns once it listens; or reports why not,
 * and returns NULL. */
struct private_daemon *private_daemon_start(void);

const char *private_daemon_address(const struct private_daemon *daemon);

/* NULL is ignored. */
void private_daemon_stop(struct private_daemon *daemon);

#endif
