import tensorflow as tf

from workbench.generate.snippets.loopback import keep_to_loopback


def start_data_service(workers: int) -> list:
    """A dispatcher, then its workers. They run for as long as the list is kept."""
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    config = service.WorkerConfig(dispatcher.target.removeprefix("grpc://"))
    servers = [dispatcher, *(service.WorkerServer(config) for _ in range(workers))]
    keep_to_loopback(*(server._server.bound_port() for server in servers))
    return servers
