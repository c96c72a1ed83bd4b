# Runs `rails db:migrate`, and ends it before it connects to a database that the nursery did not make.
#
# Each connection is checked as Active Record opens it, whichever file or variable its address came from.

module NurseryGuard
  WORKTREE = File.realpath(ENV.fetch("NURSERY_WORKTREE"))
  PORTS = ENV.fetch("NURSERY_DATABASE_PORTS", "").split

  # Exits at once, because the project's code might rescue an exception and go on.
  def self.refuse(address)
    $stdout.flush
    $stderr.write("\nrefused database: #{address}\n")
    exit!(78)
  end

  def self.check(settings)
    case settings[:adapter]
    when "sqlite3" then check_file(settings[:database].to_s)
    when "postgresql", "postgis" then check_server(settings)
    else refuse("#{settings[:adapter]} at #{settings[:host] || "localhost"}")
    end
  end

  def self.check_file(name)
    return if name == ":memory:"

    refuse(name) if name.start_with?("file:")
    file = real_path(File.expand_path(name, Rails.root))
    has_other_name = File.file?(file) && File.stat(file).nlink > 1
    refuse(file) if has_other_name || !file.start_with?(File.join(WORKTREE, ""))
  end

  # Rails creates the folders of a new database.
  def self.real_path(file)
    File.realdirpath(file)
  rescue Errno::ENOENT
    refuse(file) if File.symlink?(file)
    File.join(real_path(File.dirname(file)), File.basename(file))
  end

  def self.check_server(settings)
    setting = ->(name) { settings[name] || ENV["PG#{name.upcase}"] }
    refuse("the PostgreSQL service #{setting[:service]}") if setting[:service]
    host, port = setting[:hostaddr] || setting[:host], (setting[:port] || 5432).to_s
    refuse("#{host || "the local socket"}:#{port}") unless %w[127.0.0.1 localhost].include?(host) && PORTS.include?(port)
  end

  private

  def new_connection
    NurseryGuard.check(db_config.configuration_hash)
    super
  end
end

require File.expand_path("config/application")

pool = ActiveRecord::ConnectionAdapters::ConnectionPool
unless pool.private_method_defined?(:new_connection) || pool.method_defined?(:new_connection)
  NurseryGuard.refuse("one that this version of Rails does not show")
end
pool.prepend(NurseryGuard)

require "rake"
Rails.application.load_tasks
Rake::Task["db:migrate"].invoke
