#pragma once

// Requests from the command line to the processes of a node. The asker does not join the node.
//
// A request is one message of words. The answer is one short message that carries a memfd with
// the text, so however long the text is, the process never waits for the asker to read it.

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/time.h"

namespace verbena::node {

/// The first word says what is wanted, and the others are its arguments.
using Request = std::vector<std::string>;

struct Answer {
  /// 0 if it is outside our PID namespace.
  pid_t process = 0;
  /// ETIMEDOUT if the process is stopped, or else the error that it gave.
  Result<std::string> text;
};

/// Asks every process of the named node, or only `process` unless that is 0. The answers are in
/// order of process ID. A process that has not answered within `patience` drops the request.
Result<std::vector<Answer>> ask(std::string_view node, const Request& request, pid_t process = 0,
                                Duration patience = 2s);

/// Fails with EAGAIN until the request has come, and EPIPE if the asker has given up.
Result<Request> receive_request(int socket);
Result<> send_answer(int socket, const Result<std::string>& answer);

}  // namespace verbena::node
